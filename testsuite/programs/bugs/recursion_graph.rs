// The depth of a tree is asked of a graph that has a cycle.
#[inline(never)]
fn depth(parents: &[Option<usize>], node: usize) -> usize {
    match parents[node] {
        Some(parent) => std::hint::black_box(depth(parents, parent)) + 1, // cause
        None => 0,
    }
}

fn main() {
    let parents = std::hint::black_box([None, Some(0), Some(3), Some(2)]);
    for node in 0..parents.len() {
        println!("{}", depth(&parents, node));
    }
}
