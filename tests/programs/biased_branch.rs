// A branch that goes one way nine times in ten, into arms of equal cost.
use std::hint::black_box;

#[inline(never)]
fn often(value: u64) -> u64 {
    (0..8).fold(value, |sum, step| sum.wrapping_mul(sum | 3).wrapping_add(step))
}

#[inline(never)]
fn seldom(value: u64) -> u64 {
    (0..8).fold(value, |sum, step| sum.wrapping_mul(sum | 5).wrapping_sub(step))
}

#[inline(never)]
fn choose(round: u64, value: u64) -> u64 {
    // Without a profile, LLVM takes "not zero" for the likelier case.
    let rare = black_box(round % 10 / 9);
    if rare != 0 { black_box(seldom(value) as u32) as u64 } else { black_box(often(value)) + 1 }
}

fn main() {
    let rounds = std::env::args().nth(1).map_or(20_000_000, |text| text.parse().unwrap());
    black_box((0..rounds).fold(1, |value, round| choose(round, value)));
}
