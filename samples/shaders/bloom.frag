#version 450

layout(location = 0) in vec2 place;
layout(location = 0) out vec4 color;
layout(binding = 0) uniform sampler2D scene;

void main() {
    vec3 sum = vec3(0);
    for (int y = -1; y <= 1; y++) {
        for (int x = -1; x <= 1; x++) {
            sum += max(texture(scene, place + vec2(0.007 * x, 0.012 * y)).rgb - 0.25, 0.0);
        }
    }
    color = vec4(sum / 9.0, 1);
}
