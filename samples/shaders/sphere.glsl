// A body is a square that faces the camera, shaded as if it were a sphere.
layout(location = 0) in vec2 corner;
layout(location = 1) flat in vec4 body;
layout(location = 0) out vec4 color;
layout(binding = 0) uniform sampler2D shadow_map;

vec3 normal_at(vec2 disc) {
    float height = sqrt(max(1.0 - dot(disc, disc), 0.0));
    return disc.x * view.right.xyz + disc.y * view.up.xyz + height * view.toward_eye.xyz;
}

float sunlight(vec3 normal) {
    vec3 position = body.xyz + body.w * normal;
    vec2 texel = 0.5 + 0.5 * SUN_SCALE * vec2(dot(position, SUN_RIGHT), -dot(position, SUN_UP));
    bool is_shaded = texture(shadow_map, texel).r < depth_of(body.xyz, TOWARD_SUN) - 0.01;
    return max(dot(normal, TOWARD_SUN), 0.0) * (is_shaded ? 0.25 : 1.0);
}
