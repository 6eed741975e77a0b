"""Just enough protobuf to write other producers' traces by their field numbers."""

import struct


class Fixed(int):
    """A fixed64."""


def varint(value):
    value &= (1 << 64) - 1
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)


def message(fields):
    """Encodes {number: value}. A dict is a nested message, and a list repeats its field."""
    out = b""
    for number, values in fields.items():
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, (Fixed, float)):
                form = "<d" if isinstance(value, float) else "<Q"
                out += varint(number << 3 | 1) + struct.pack(form, value)
            elif isinstance(value, int):
                out += varint(number << 3) + varint(value)
            else:
                data = message(value) if isinstance(value, dict) else value
                data = data.encode() if isinstance(data, str) else data
                out += varint(number << 3 | 2) + varint(len(data)) + data
    return out


def packed(*values):
    return b"".join(map(varint, values))
