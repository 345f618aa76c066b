#version 450

layout(location = 0) in vec2 corner;
layout(location = 1) flat in vec4 body;

void main() {
    if (dot(corner, corner) > 1.0) discard;
}
