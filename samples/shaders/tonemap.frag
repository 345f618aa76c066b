#version 450

layout(location = 0) in vec2 place;
layout(location = 0) out vec4 color;
layout(binding = 0) uniform sampler2D scene;
layout(binding = 1) uniform sampler2D bloom;

void main() {
    vec3 light = texelFetch(scene, ivec2(gl_FragCoord.xy), 0).rgb + 0.6 * texture(bloom, place).rgb;
    color = vec4(sqrt(1.4 * light / (1.0 + 0.6 * light)), 1);
}
