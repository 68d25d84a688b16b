"""Triton's protobuf messages, from the descriptor set that `make protos` compiles, so that serving needs no protoc."""

from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

DESCRIPTOR_SET = Path(__file__).with_name("protos") / "descriptors.binpb"

# Private, since tritonclient and others put these very names in protobuf's global pool.
POOL = descriptor_pool.DescriptorPool()
for _file in descriptor_pb2.FileDescriptorSet.FromString(DESCRIPTOR_SET.read_bytes()).file:
    POOL.AddSerializedFile(_file.SerializeToString())


def message_class(name: str) -> Any:
    return message_factory.GetMessageClass(POOL.FindMessageTypeByName(f"inference.{name}"))


SERVICE = POOL.FindServiceByName("inference.GRPCInferenceService")
ModelConfig = message_class("ModelConfig")
