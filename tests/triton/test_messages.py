from google.protobuf.descriptor_pb2 import FileDescriptorSet
from grpc_tools import protoc

from acugen.codegen import vendoring
from acugen.triton.messages import DESCRIPTOR_SET


def definitions(path):
    """Without the JSON names and the fields of its own that one release of protoc writes and another does not."""

    def strip(messages):
        for message in messages:
            for field in message.field:
                field.ClearField("json_name")
            strip(message.nested_type)

    descriptors = FileDescriptorSet.FromString(path.read_bytes())
    descriptors.DiscardUnknownFields()
    for file in descriptors.file:
        strip(file.message_type)
    return {file.name: file for file in descriptors.file}


def test_the_descriptor_set_is_what_protoc_makes_of_the_files(tmp_path):
    folder, fresh = DESCRIPTOR_SET.parent, tmp_path / "fresh.binpb"
    assert protoc.main(["protoc", f"-I{folder}", f"-o{fresh}", *(path.name for path in folder.glob("*.proto"))]) == 0
    assert definitions(DESCRIPTOR_SET) == definitions(fresh), "run `make protos`"


def test_a_generated_service_carries_the_descriptor_set():
    copy = vendoring.copy_of(vendoring.SERVER_PARTS, "acugen")
    assert copy["acugen/triton/protos/descriptors.binpb"] == DESCRIPTOR_SET.read_bytes()
