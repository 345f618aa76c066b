#version 450
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"

layout(location = 0) in vec2 place;
layout(location = 0) out vec4 color;

void main() {
    vec2 sky = (2.0 * place - 1.0) / view.scale + vec2(0.03 * view.time, 0);
    float chance = hash(floor(14.0 * sky));
    vec2 offset = fract(14.0 * sky) - 0.5;
    float star = max(chance - 0.94, 0.0) * 16.0 * max(1.0 - 14.0 * dot(offset, offset), 0.0);
    vec3 nebula = mix(vec3(0.030, 0.010, 0.055), vec3(0.002, 0.012, 0.030), place.x);
    vec3 glare = vec3(1.0, 0.75, 0.45) * 0.004 / (0.002 + dot(place, place));
    color = vec4(nebula * (1.2 - place.y) + star * star + glare, 1);
}
