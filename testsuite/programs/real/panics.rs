//! One thread unwinds from a panic while the others work.
fn main() {
    let workers: Vec<_> = (0..3u64)
        .map(|n| std::thread::spawn(move || (1..1000).map(|i| i * 6 / n).sum::<u64>()))
        .collect();
    for worker in workers {
        println!("{:?}", worker.join().ok());
    }
    std::process::exit(3);
}
