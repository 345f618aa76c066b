# A turning cube for Godot 3, which quits after as many frames as the variable FRAMES says.
extends SceneTree

var cube = MeshInstance.new()
var frames_left = int(OS.get_environment("FRAMES"))

func _initialize():
	var camera = Camera.new()
	camera.translation.z = 4
	cube.mesh = CubeMesh.new()
	for node in [camera, cube, DirectionalLight.new()]:
		root.add_child(node)

func _idle(seconds):
	cube.rotate_y(seconds)
	frames_left -= 1
	if frames_left == 0:
		quit()
