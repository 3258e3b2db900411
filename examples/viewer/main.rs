//! ccgpu inside a wgpu app: activations as a point cloud in concept space, with live κ* and importances.
//!
//!     cargo run --release --example viewer                  # in a window
//!     cargo run --release --example viewer -- frame.png     # or to a file

mod offscreen;
mod scene;
mod window;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> Result<()> {
    let Some(path) = std::env::args_os().nth(1) else { return window::show() };
    println!("{}", offscreen::render(&offscreen::adapter()?, path.as_ref())?);
    Ok(())
}
