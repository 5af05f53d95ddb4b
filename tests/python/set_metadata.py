"""Copies a model with other metadata: set_metadata.py SOURCE TARGET KEY=JSON...

A value of null removes the key, and KEY:N=VALUE changes one element of an array.
"""

import json
import sys

import gguf

source, target, *settings = sys.argv[1:]
reader = gguf.GGUFReader(source)
writer = gguf.GGUFWriter(target, reader.fields["general.architecture"].contents())
fields = {key: (field.contents(), field.types) for key, field in reader.fields.items()}
for setting in settings:
    key, text = setting.split("=", 1)
    key, _, index = key.partition(":")
    value = json.loads(text)
    if index:
        fields[key][0][int(index)] = value
    elif value is None:
        del fields[key]
    else:
        kind = gguf.GGUFValueType
        fields[key] = value, [kind.UINT32 if type(value) is int else kind.get_type(value)]
for key, (value, types) in fields.items():
    if not key.startswith("GGUF.") and key != "general.architecture":
        writer.add_key_value(key, value, *types)
for tensor in reader.tensors:
    writer.add_tensor(tensor.name, tensor.data)
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
