# Squares that attract each other: some script and some drawing in every frame.
extends Node2D

var places = []

func _ready():
	for index in 40:
		places.append(Vector2(randf(), randf()) * 96)

func _process(delta):
	for index in places.size():
		for other in places:
			places[index] += (other - places[index]).rotated(1.5708) * delta * 0.02
	update()

func _draw():
	for place in places:
		draw_rect(Rect2(place, Vector2(2, 2)), Color.orange)
