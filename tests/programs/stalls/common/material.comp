#version 450
// Each value of `variant` is another shader to the driver, which must compile it anew.
layout(local_size_x = 1) in;
layout(constant_id = 0) const float variant = 0;
layout(binding = 0) buffer Values { float values[]; };

void main() {
    values[0] = sin(values[1] * variant);
}
