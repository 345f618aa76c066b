//! The simulation. It depends on the frame's number alone, so every run draws the same pictures.

use std::f32::consts::TAU;

pub(crate) const STEP_SECONDS: f32 = 1.0 / 60.0;
const SUBSTEPS: u32 = 8;
const PLANET_GRAVITY: f32 = 0.6;

/// A centre and a radius, as the vertex shader reads them.
pub(crate) type Body = [f32; 4];

const PLANET: Body = [0.0, 0.0, 0.0, 1.0];

struct Asteroid {
    position: [f32; 3],
    velocity: [f32; 3],
    radius: f32,
}

pub(crate) struct Simulation {
    asteroids: Vec<Asteroid>,
}

impl Simulation {
    pub(crate) fn new(asteroids: u16) -> Self {
        let mut random = fastrand::Rng::with_seed(1);
        let asteroids = (0..asteroids).map(|index| {
            let (inner, width) = if index % 3 == 0 {
                (2.45, 0.4)
            } else {
                (1.5, 0.7)
            };
            let distance = inner + width * random.f32();
            let (sin, cos) = (TAU * random.f32()).sin_cos();
            let speed = (PLANET_GRAVITY / distance).sqrt();
            Asteroid {
                position: [distance * cos, 0.08 * (random.f32() - 0.5), distance * sin],
                velocity: [speed * sin, 0.0, -speed * cos],
                radius: 0.018 + 0.06 * random.f32().powi(5),
            }
        });
        Self {
            asteroids: asteroids.collect(),
        }
    }

    #[inline(never)]
    pub(crate) fn step(&mut self) {
        let seconds = STEP_SECONDS / SUBSTEPS as f32;
        for _ in 0..SUBSTEPS {
            self.apply_gravity(seconds);
            self.integrate(seconds);
        }
    }

    #[inline(never)]
    fn apply_gravity(&mut self, seconds: f32) {
        for asteroid in &mut self.asteroids {
            let ([x, y, z], [vx, vy, vz]) = (asteroid.position, asteroid.velocity);
            let squared = x * x + y * y + z * z;
            let pull = PLANET_GRAVITY * seconds / (squared * squared.sqrt());
            asteroid.velocity = [vx - pull * x, vy - pull * y, vz - pull * z];
        }
    }

    #[inline(never)]
    fn integrate(&mut self, seconds: f32) {
        for asteroid in &mut self.asteroids {
            let ([x, y, z], [vx, vy, vz]) = (asteroid.position, asteroid.velocity);
            asteroid.position = [x + seconds * vx, y + seconds * vy, z + seconds * vz];
        }
    }

    /// The planet, then the asteroids.
    pub(crate) fn bodies(&self) -> Vec<Body> {
        let asteroids = self.asteroids.iter().map(|asteroid| {
            let [x, y, z] = asteroid.position;
            [x, y, z, asteroid.radius]
        });
        [PLANET].into_iter().chain(asteroids).collect()
    }
}
