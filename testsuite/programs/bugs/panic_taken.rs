// An option is emptied in one method, and unwrapped in another.
struct Client {
    token: Option<Box<u64>>,
}

impl Client {
    #[inline(never)]
    fn log_out(&mut self) {
        self.token = None; // cause
    }

    #[inline(never)]
    fn request(&self) -> u64 {
        **self.token.as_ref().unwrap()
    }
}

fn main() {
    let mut client = std::hint::black_box(Client { token: Some(Box::new(7)) });
    println!("{}", client.request());
    client.log_out();
    println!("{}", std::hint::black_box(&client).request());
}
