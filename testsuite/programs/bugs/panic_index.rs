// An index is one too large, in a thread whose panic the main thread passes on.
use std::thread;

#[inline(never)]
fn differences(values: &[i64]) -> Vec<i64> {
    let mut result = Vec::new();
    for i in 0..values.len() {
        result.push(values[i + 1] - values[i]); // cause
    }
    result
}

fn main() {
    let values: Vec<i64> = (0..std::env::args().count() as i64 + 5).map(|n| n * n).collect();
    let worker = thread::spawn(move || differences(&values));
    println!("{:?}", worker.join().unwrap());
}
