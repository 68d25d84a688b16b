"""Real models, exported and then called with curl."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from acugen.graph.export.triton_config import config_for
from acugen.graph.reading import GraphSignature, read_graph
from acugen.triton.config import config_text
from tests.samples.support import CAT, SAMPLES
from tests.support import lacking, library, program, serving

pytestmark = pytest.mark.slow

SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
IMAGENET_CATS = range(281, 286)


def curl(server, model, name, datatype, array):
    body = {"inputs": [{"name": name, "datatype": datatype, "shape": array.shape, "data": array.ravel().tolist()}]}
    command = [program("curl"), "-sS", "--fail-with-body", "-d", "@-", f"{server.http}/v2/models/{model}/infer"]
    done = subprocess.run(command, input=json.dumps(body), capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout + done.stderr
    (output,) = json.loads(done.stdout)["outputs"]
    return output["name"], np.reshape(output["data"], output["shape"])


def test_bert_answers_token_ids_alone(tmp_path):
    transformers, graph = library("transformers"), SAMPLES / "sentiment" / "sentiment.onnx"
    if not graph.exists():
        lacking("what samples/sentiment/fetch.py exports")
    (tmp_path / "sst2/1").mkdir(parents=True)
    (tmp_path / "sst2/1/model.onnx").symlink_to(graph)
    config = config_for("sst2", GraphSignature.of(read_graph(graph)), 0, can_batch=True)
    (tmp_path / "sst2/config.pbtxt").write_text(config_text(config))
    tokenizer = transformers.AutoTokenizer.from_pretrained(SST2)
    network = transformers.AutoModelForSequenceClassification.from_pretrained(SST2)
    with serving(tmp_path) as server:
        for texts in (["A warm, funny film."], ["Dull.", "Slow at first, but it won me over. " * 9, "Not bad!"]):
            batch = tokenizer(texts, padding=True, return_tensors="pt", return_token_type_ids=False)
            name, logits = curl(server, "sst2", "input_ids", "INT64", batch["input_ids"].numpy())
            assert name == "logits"
            np.testing.assert_allclose(logits, network(**batch).logits.detach(), rtol=0, atol=1e-3)
    assert logits.argmax(1).tolist() == [0, 1, 1]


def test_resnet18_keeps_its_answers_and_its_odd_names(cli):
    torch, definition = library("torch"), Path(__file__).with_name("resnet.py")
    try:
        weights = library("huggingface_hub").hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    except OSError:
        lacking("timm/resnet18.a1_in1k")
    names = ["--input", "input.1:1x3x224x224", "--output", "1345"]
    cli("export", f"{definition}:ResNet18", "--weights", weights, *names, "--repository", "models")

    network = library("tests.graph.export.resnet").ResNet18().eval()
    network.load_state_dict(library("safetensors.torch").load_file(weights))
    cat = (np.asarray(Image.open(CAT).resize((224, 224))) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    pictures = np.float32([cat, cat[:, ::-1]]).transpose(0, 3, 1, 2)
    with serving("models") as server:
        name, logits = curl(server, "ResNet18", "input.1", "FP32", pictures)
    assert name == "1345"
    np.testing.assert_allclose(logits, network(torch.tensor(pictures)).detach(), rtol=0, atol=1e-3)
    assert all(best in IMAGENET_CATS for best in logits.argmax(1))
