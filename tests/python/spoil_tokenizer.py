"""Copies a model with one slip in its tokenizer: spoil_tokenizer.py SOURCE TARGET HOW."""

import sys

import gguf

source, target, how = sys.argv[1:]
reader = gguf.GGUFReader(source)
writer = gguf.GGUFWriter(target, reader.fields["general.architecture"].contents())
for key, field in reader.fields.items():
    if not key.startswith("GGUF.") and key != "general.architecture":
        writer.add_key_value(key, field.contents(), *field.types)
count = len(reader.fields["tokenizer.ggml.scores"].data)
{
    "scores": lambda: writer.add_token_scores([-1000.0] * count),
    "bos": lambda: writer.add_bos_token_id(2),
    "eos": lambda: writer.add_eos_token_id(1),
    "no-bos": lambda: writer.add_add_bos_token(False),
}[how]()
for tensor in reader.tensors:
    writer.add_tensor(tensor.name, tensor.data)
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
