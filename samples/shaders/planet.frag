#version 450
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"
#include "sphere.glsl"

void main() {
    if (dot(corner, corner) > 1.0) discard;
    vec3 normal = normal_at(corner);
    float swirl = 0.025 * sin(9.0 * normal.x + 14.0 * normal.y + 0.7 * view.time);
    float bands = 0.5 + 0.3 * sin(15.0 * (normal.y + swirl)) + 0.2 * sin(37.0 * (normal.y - swirl));
    vec3 ground = mix(vec3(0.62, 0.25, 0.10), vec3(0.98, 0.80, 0.55), bands);
    float rim = 1.0 - dot(normal, view.toward_eye.xyz);
    vec3 air = vec3(0.3, 0.55, 1.0) * rim * rim * rim * (0.6 + 0.5 * dot(normal, TOWARD_SUN));
    color = vec4(ground * (0.015 + 0.9 * sunlight(normal)) + air, 1);
}
