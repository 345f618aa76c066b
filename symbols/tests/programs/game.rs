use std::hint::black_box;

struct World<T>(Vec<T>);

impl World<f32> {
    #[inline(never)]
    fn step(&self, dt: f32) -> f32 {
        self.0.iter().map(|body| (body * dt).max(1.0)).sum()
    }
}

fn main() {
    println!("{}", World(black_box(vec![1.0, 2.0])).step(black_box(0.1)));
}
