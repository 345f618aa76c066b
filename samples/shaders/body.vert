#version 450
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"

layout(location = 0) in vec4 centre_and_radius;
layout(location = 0) out vec2 corner;
layout(location = 1) flat out vec4 body;

void main() {
    body = centre_and_radius;
    corner = 2.0 * vec2(gl_VertexIndex & 1, gl_VertexIndex >> 1) - 1.0;
    vec2 plane = vec2(dot(body.xyz, view.right.xyz), dot(body.xyz, view.up.xyz)) + body.w * corner;
    gl_Position = vec4(plane * view.scale * vec2(1, -1), depth_of(body.xyz, view.toward_eye.xyz), 1);
}
