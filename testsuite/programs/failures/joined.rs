// A thread panics, and main passes that on.
fn culprit(numbers: &[i32]) -> i32 {
    numbers[numbers.len()]
}

fn main() {
    std::thread::spawn(|| culprit(&[1])).join().unwrap();
}
