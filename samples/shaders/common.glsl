// An orthographic camera. `View` in the game's renderer has the same layout.
layout(push_constant) uniform View {
    vec4 right;
    vec4 up;
    vec4 toward_eye;
    vec2 scale;
    float time;
} view;

// The sun's camera, which draws the shadow map. `View::of_sun` holds the same numbers.
const vec3 SUN_RIGHT = vec3(0.6, 0.0, 0.8);
const vec3 SUN_UP = vec3(0.224, 0.96, -0.168);
const vec3 TOWARD_SUN = vec3(-0.768, 0.28, 0.576);
const float SUN_SCALE = 0.3;

float depth_of(vec3 position, vec3 toward_eye) {
    return 0.5 - 0.1 * dot(position, toward_eye);
}

float hash(vec2 cell) {
    vec3 p = fract(cell.xyx * vec3(0.1379, 0.1723, 0.1187));
    p += dot(p, p.zxy + 27.31);
    return fract((p.x + p.y) * p.z);
}
