#[inline(always)]
pub fn mix(mut x: u64, by: u64) -> u64 {
    let mut i = 0;
    while i < 200 {
        x = (x ^ 0x9e37_79b9_7f4a_7c15) / by + (x << 7); // hot
        i += 1;
    }
    x
}
