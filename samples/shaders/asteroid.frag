#version 450
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"
#include "sphere.glsl"

void main() {
    float seed = fract(body.w * 917.0);
    float spin = 6.28 * seed + view.time;
    vec2 disc = corner * (1.15 + 0.15 * sin(4.0 * corner.x + spin) * sin(3.0 * corner.y + 2.0 * spin));
    if (dot(disc, disc) > 1.0) discard;
    vec3 rock = mix(vec3(0.55, 0.44, 0.35), vec3(0.62, 0.80, 1.0), seed * seed);
    color = vec4(rock * (0.03 + sunlight(normal_at(disc))), 1);
}
