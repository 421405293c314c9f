// Spends a third of a second two calls below main.
use std::time::Instant;

#[inline(never)]
fn inner(mut sum: u64) -> u64 {
    for i in 0..1_000_000 {
        sum = sum.wrapping_mul(31).rotate_left(3) ^ i;
    }
    sum
}

#[inline(never)]
fn outer() -> u64 {
    let (start, mut sum) = (Instant::now(), 0);
    while start.elapsed().as_millis() < 300 {
        sum = inner(sum);
    }
    sum
}

fn main() {
    println!("{}", outer());
}
