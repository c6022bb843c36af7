"""The safety layer, between every wish and the wheels. It knows no protocol."""
