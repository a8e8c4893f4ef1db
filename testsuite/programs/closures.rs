// Generic code, a trait and a closure that the standard library calls.
struct Price(u32);

impl std::fmt::Display for Price {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}", self.0)
    }
}

fn first<T: Copy>(items: &[T]) -> T {
    items[0]
}

fn main() {
    let mut sizes = vec![1, 2];
    sizes.sort_by(|a, b| b.cmp(a));
    println!("{}", Price(first(&sizes)));
}
