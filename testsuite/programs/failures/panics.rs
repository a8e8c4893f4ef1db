// With an argument, it catches its panic and then fails in the ordinary way.
// With two, it catches many before the one that ends it.
fn culprit(numbers: &[i32], index: usize) -> i32 {
    numbers[index]
}

fn main() {
    let count = std::env::args().count();
    if count > 2 {
        for _ in 0..300 {
            let _ = std::panic::catch_unwind(|| panic!("expected"));
        }
    } else if count > 1 {
        let _ = std::panic::catch_unwind(|| culprit(&[1], count));
        std::process::exit(3);
    }
    culprit(&[1], count);
}
