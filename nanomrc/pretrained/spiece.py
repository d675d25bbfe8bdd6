"""The fields of a sentencepiece model's file that we read or write. The rest pass through.

Sentencepiece has a module for this, but it imports only beside the protobuf that generated it.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

NORMAL, UNKNOWN, CONTROL, USER_DEFINED = 1, 2, 3, 4  # the types of piece

SCHEMA = """
name: "spiece.proto"
message_type { name: "Piece"
  field { name: "piece" number: 1 type: TYPE_STRING }
  field { name: "score" number: 2 type: TYPE_FLOAT }
  field { name: "type" number: 3 type: TYPE_INT32 } }
message_type { name: "Normalizer"
  field { name: "precompiled_charsmap" number: 2 type: TYPE_BYTES } }
message_type { name: "Model"
  field { name: "pieces" number: 1 type: TYPE_MESSAGE type_name: ".Piece" label: LABEL_REPEATED }
  field { name: "trainer_spec" number: 2 type: TYPE_BYTES }
  field { name: "normalizer_spec" number: 3 type: TYPE_MESSAGE type_name: ".Normalizer" } }
"""

pool = descriptor_pool.DescriptorPool()
pool.Add(text_format.Parse(SCHEMA, descriptor_pb2.FileDescriptorProto()))
Model: Any = message_factory.GetMessageClass(pool.FindMessageTypeByName("Model"))
