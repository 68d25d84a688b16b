"""The Python packages of an image: choosing, fetching and packing them."""
