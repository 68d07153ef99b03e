//! `edges [IMAGE] [OUT.png]` finds a picture's edges in four kernels: a blur through shared memory,
//! Sobel's operator with an atomic histogram, a running total, and equalisation. With no IMAGE it
//! makes its own. It times the same steps in plain Rust, and compares the two pictures.

use std::error::Error;
use std::ffi::OsStr;
use std::process::ExitCode;
use std::time::Instant;

use image::{GrayImage, ImageFormat, ImageReader};
use kernmill::prelude::*;

const TILE: usize = 16;
/// A binomial filter, which sums to 16.
const TAPS: [u32; 5] = [1, 4, 6, 4, 1];
const REACH: usize = TAPS.len() / 2;
/// A tile and the border that its blur needs.
const PADDED: usize = TILE + 2 * REACH;

/// `at - back`, kept within `0..len`.
#[device]
fn inside(at: usize, back: usize, len: usize) -> usize {
    at.saturating_sub(back).min(len - 1)
}

/// The blur of the pixels that `pixel` gives by row and column, from the top left corner.
#[device]
fn weigh(pixel: impl Fn(usize, usize) -> u32) -> u8 {
    let mut sum = 0;
    for (row, down) in TAPS.into_iter().enumerate() {
        for (column, across) in TAPS.into_iter().enumerate() {
            sum += down * across * pixel(row, column);
        }
    }
    ((sum + 128) / 256) as u8
}

/// The strength of the edge at a pixel. It is exact in integers, so that every device agrees.
#[device]
fn sobel(image: View<u8, 2>, y: usize, x: usize) -> u8 {
    let [height, width] = image.shape();
    let at = |row, column| image[[inside(y + row, 1, height), inside(x + column, 1, width)]] as i32;
    let across = at(0, 2) + 2 * at(1, 2) + at(2, 2) - at(0, 0) - 2 * at(1, 0) - at(2, 0);
    let down = at(2, 0) + 2 * at(2, 1) + at(2, 2) - at(0, 0) - 2 * at(0, 1) - at(0, 2);
    // The half keeps a perfect square's root clear of rounding.
    ((across * across + down * down) as f32 + 0.5).sqrt() as u8
}

/// The grey that `level` becomes: its rank among the pixels that are edges at all.
#[device]
fn equalised(counts: &[u32], level: usize) -> u8 {
    let (below, all): (u32, u32) = (counts[1..=level].iter().sum(), counts[1..].iter().sum());
    let scale = all.div_ceil(1 << 23).max(1);
    (below / scale * 255 / (all / scale).max(1)) as u8
}

#[kernel(workgroup = [TILE, TILE])]
fn blur(image: View<u8, 2>, mut out: ViewMut<u8, 2>) {
    let tile = workgroup::shared::<[[u32; PADDED]; PADDED]>();
    let ([height, width], [x, y], [tx, ty]) =
        (image.shape(), thread::position(), workgroup::thread_position());
    for k in (workgroup::thread_index()..PADDED * PADDED).step_by(TILE * TILE) {
        let (row, column) = (k / PADDED, k % PADDED);
        tile[row][column] =
            image[[inside(y - ty + row, REACH, height), inside(x - tx + column, REACH, width)]] as u32;
    }
    workgroup::barrier();
    if x < width && y < height {
        out[[y, x]] = weigh(|row, column| tile[ty + row][tx + column]);
    }
}

/// Each workgroup counts in shared memory first, and has one thread for each level.
#[kernel(workgroup = [TILE, TILE])]
fn find_edges(image: View<u8, 2>, mut edges: ViewMut<u8, 2>, counts: &[Atomic<u32>]) {
    let own = workgroup::shared::<[Atomic<u32>; 256]>();
    let ([height, width], [x, y]) = (image.shape(), thread::position());
    if x < width && y < height {
        let strength = sobel(image, y, x);
        edges[[y, x]] = strength;
        own[strength as usize].fetch_add(1);
    }
    workgroup::barrier();
    let level = workgroup::thread_index();
    let count = own[level].load();
    if count > 0 {
        counts[level].fetch_add(count);
    }
}

#[kernel]
fn make_table(counts: &[u32], table: &mut [u8]) {
    let level = thread::index();
    table[level] = equalised(counts, level);
}

#[kernel]
fn look_up(table: &[u8], pixels: &mut [u8]) {
    let i = thread::index();
    pixels[i] = table[pixels[i] as usize];
}

fn on_device(
    image: &Slice<u8>,
    shape @ [height, width]: [usize; 2],
    edges: &mut Slice<u8>,
) -> kernmill::Result<()> {
    let (device, grid) = (image.device(), Grid::covering([width, height]));
    let (mut blurred, mut counts, mut table) =
        (device.zeros(image.len())?, device.zeros(256)?, device.zeros(256)?);
    blur(image.view(shape), blurred.view_mut(shape)).launch(grid)?;
    find_edges(blurred.view(shape), edges.view_mut(shape), &mut counts).launch(grid)?;
    make_table(&counts, &mut table).launch_each()?;
    look_up(&table, edges).launch_each()
}

fn in_plain_rust(image: &[u8], shape @ [height, width]: [usize; 2]) -> Option<Vec<u8>> {
    let every = |pixel: &dyn Fn(usize, usize) -> u8| {
        (0..height).flat_map(|y| (0..width).map(move |x| pixel(y, x))).collect::<Vec<_>>()
    };
    let blurred = every(&|y, x| {
        weigh(|row, column| {
            image[inside(y + row, REACH, height) * width + inside(x + column, REACH, width)].into()
        })
    });
    let blurred = View::new(&blurred, shape)?;
    let (edges, mut counts) = (every(&|y, x| sobel(blurred, y, x)), [0; 256]);
    edges.iter().for_each(|&level| counts[usize::from(level)] += 1);
    let table: [u8; 256] = std::array::from_fn(|level| equalised(&counts, level));
    Some(edges.iter().map(|&level| table[usize::from(level)]).collect())
}

/// Overlapping discs of different greys.
fn own_picture() -> GrayImage {
    let mut rng = Rng::new(7, 0);
    let discs = [(); 40].map(|()| [2048.0, 1536.0, 260.0, 90.0].map(|most| most * rng.next_f32()));
    GrayImage::from_fn(2048, 1536, |x, y| {
        let covers = |[cx, cy, radius, _]: &&[f32; 4]| {
            (x as f32 - cx).powi(2) + (y as f32 - cy).powi(2) < radius * radius
        };
        [discs.iter().filter(covers).map(|disc| disc[3]).sum::<f32>() as u8].into()
    })
}

/// The picture as it is meant to be seen, whatever its name ends in.
fn load(path: &OsStr) -> image::ImageResult<GrayImage> {
    use image::ImageDecoder;
    let mut decoder = ImageReader::open(path)?.with_guessed_format()?.into_decoder()?;
    image::Limits::default().reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    let mut picture = image::DynamicImage::from_decoder(decoder)?;
    picture.apply_orientation(orientation);
    Ok(picture.into_luma8())
}

fn run() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args_os().skip(1);
    let (input, output) = (arguments.next(), arguments.next().unwrap_or("edges.png".into()));
    if arguments.next().is_some() || input.as_ref().is_some_and(|path| path == "--help" || path == "-h") {
        return Err("usage: edges [IMAGE] [OUT.png]".into());
    }
    let picture = match input {
        Some(path) => load(&path).map_err(|error| format!("cannot read {}: {error}", path.display()))?,
        None => own_picture(),
    };
    let (width, height) = picture.dimensions();
    let shape = [height as usize, width as usize];

    let device = Device::best()?;
    let (image, mut edges) = (device.upload(&picture)?, device.zeros(picture.len())?);
    // The first run compiles the kernels.
    on_device(&image, shape, &mut edges).and_then(|()| device.sync())?;
    let time = device.time(|| on_device(&image, shape, &mut edges))?;
    let edges = edges.read()?;

    let start = Instant::now();
    let expected = in_plain_rust(&picture, shape).ok_or("the picture's size is wrong")?;
    let plain_time = start.elapsed();
    image::save_buffer_with_format(&output, &edges, width, height, image::ColorType::L8, ImageFormat::Png)
        .map_err(|error| format!("cannot write {}: {error}", output.display()))?;

    let differing = edges.iter().zip(&expected).filter(|(a, b)| a != b).count();
    println!("{time:>10.2?}  {device}\n{plain_time:>10.2?}  plain Rust on one thread");
    println!("wrote {} ({width} by {height}); {differing} pixels differ between the two", output.display());
    Ok(())
}

fn main() -> ExitCode {
    run().map_or_else(
        |error| {
            eprintln!("edges: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
