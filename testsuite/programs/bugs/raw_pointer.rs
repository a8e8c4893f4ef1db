// A raw pointer outlives the box that it points into.
use std::hint::black_box;

struct Node {
    name: &'static u64,
}

#[inline(never)]
fn first_of(node: *const Node) -> u64 {
    unsafe { std::ptr::read_volatile((*node).name) }
}

fn main() {
    let node = black_box(Box::new(Node { name: &7 })); // allocation
    let raw: *const Node = &*node;
    println!("{}", first_of(raw));
    drop(node); // cause
    println!("{}", first_of(black_box(raw)));
}
