//! Scales a photo down, and turns it the right way up.

use std::io::Cursor;

use bytes::Bytes;
use image::{
    AnimationDecoder, DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, RgbImage,
    codecs::{gif::GifDecoder, jpeg::JpegEncoder, png::PngDecoder, webp::WebPDecoder},
    imageops::FilterType,
    metadata::Orientation,
};

use super::{notices::Problem, reading::Reading};

const JPEG_QUALITY: u8 = 85;
const BYTES_PER_PIXEL: u64 = 4;
/// For a decoder's own buffers, so that a low limit on pixels does not refuse every image.
const LEAST_MEMORY: u64 = 16 << 20;
/// No model could make out an image that is smaller.
const SMALLEST_SIDE: u32 = 64;
/// An image is long if one side is more than this many times the other.
const LONG: u32 = 3;
/// A screen's text is hard to read at fewer pixels across.
const LEGIBLE_SIDE: u32 = 500;
/// For finding the second frame of a GIF. It is enough for a 4K screen.
const FRAME_MEMORY: u64 = 128 << 20;

#[derive(Clone, Copy)]
pub(super) struct Limits {
    /// Of the image as it came.
    pub(super) pixels: u64,
    /// Of the result.
    pub(super) side: u32,
    /// Of the result.
    pub(super) bytes: usize,
}

impl From<ImageError> for Problem {
    fn from(error: ImageError) -> Self {
        match error {
            ImageError::Limits(_) => Self::TooLarge,
            _ => Self::Broken,
        }
    }
}

/// Gives `data` itself if that is upright and within the limits. It is decoded even then, since a
/// provider refuses the whole prompt for one broken image.
pub(super) fn fit(data: Bytes, limits: Limits) -> Result<Reading, Problem> {
    let format = image::guess_format(&data)?;
    let (mut image, orientation) = decode(&data, format, limits.pixels)?;
    let is_upright = orientation == Orientation::NoTransforms;
    if is_upright && longest(&image) <= limits.side && data.len() <= limits.bytes {
        return Ok(Reading::of_data(data));
    }
    let across = shortest(&image);
    let is_long = longest(&image) > across.saturating_mul(LONG);
    image = scale(image, limits.side);
    image.apply_orientation(orientation);
    let (fitted, left) = encode(image, format, limits)?;
    let is_illegible = is_long && left < LEGIBLE_SIDE && left < across / 2;
    Ok(Reading {
        problem: is_animated(&data, format).then_some(Problem::FirstFrame),
        loss: is_illegible.then_some(Problem::Shrunk),
        ..Reading::of_data(fitted)
    })
}

fn longest(image: &DynamicImage) -> u32 {
    image.width().max(image.height())
}

fn shortest(image: &DynamicImage) -> u32 {
    image.width().min(image.height())
}

fn is_animated(data: &[u8], format: ImageFormat) -> bool {
    let (data, mut limits) = (Cursor::new(data), image::Limits::default());
    limits.max_alloc = Some(FRAME_MEMORY);
    let found = match format {
        ImageFormat::Gif => GifDecoder::new(data).and_then(|mut gif| {
            gif.set_limits(limits)?;
            Ok(gif.into_frames().nth(1).transpose()?.is_some())
        }),
        ImageFormat::Png => PngDecoder::with_limits(data, limits).and_then(|png| png.is_apng()),
        ImageFormat::WebP => WebPDecoder::new(data).map(|webp| webp.has_animation()),
        _ => Ok(false),
    };
    found.unwrap_or(false)
}

/// Gives the shorter side too, since the image may have to shrink until its bytes fit.
fn encode(
    mut image: DynamicImage,
    format: ImageFormat,
    limits: Limits,
) -> Result<(Bytes, u32), Problem> {
    // JPEG would blur the letters of a screenshot.
    if format == ImageFormat::Png {
        let mut png = Cursor::new(Vec::new());
        image.write_to(&mut png, format)?;
        if png.get_ref().len() <= limits.bytes {
            return Ok((png.into_inner().into(), shortest(&image)));
        }
    }
    image = on_white(image).into();
    loop {
        let mut jpeg = Vec::new();
        image.write_with_encoder(JpegEncoder::new_with_quality(&mut jpeg, JPEG_QUALITY))?;
        if jpeg.len() <= limits.bytes {
            return Ok((jpeg.into(), shortest(&image)));
        }
        let side = longest(&image) / 4 * 3;
        if side < SMALLEST_SIDE {
            return Err(Problem::TooLarge);
        }
        image = scale(image, side);
    }
}

fn decode(
    data: &[u8],
    format: ImageFormat,
    max_pixels: u64,
) -> Result<(DynamicImage, Orientation), Problem> {
    let max_memory = max_pixels.saturating_mul(BYTES_PER_PIXEL).max(LEAST_MEMORY);
    let mut limits = image::Limits::default();
    limits.max_alloc = Some(max_memory);
    let mut reader = ImageReader::with_format(Cursor::new(data), format);
    reader.limits(limits);
    // This reads only the header.
    let mut decoder = reader.into_decoder()?;
    let (width, height) = decoder.dimensions();
    if u64::from(width) * u64::from(height) > max_pixels || decoder.total_bytes() > max_memory {
        return Err(Problem::TooLarge);
    }
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    Ok((DynamicImage::from_decoder(decoder)?, orientation))
}

fn scale(image: DynamicImage, side: u32) -> DynamicImage {
    match longest(&image) {
        longest if longest <= side => image,
        // Averaging whole pixels is fast and takes no memory, but is jagged for a small step.
        longest if longest / 2 >= side => image.thumbnail(side, side),
        _ => image.resize(side, side, FilterType::Triangle),
    }
}

/// JPEG has no transparency, and what is drawn on none is mostly black.
fn on_white(image: DynamicImage) -> RgbImage {
    if !image.color().has_alpha() {
        return image.into_rgb8();
    }
    let image = image.into_rgba8();
    RgbImage::from_fn(image.width(), image.height(), |x, y| {
        let [red, green, blue, alpha] = image.get_pixel(x, y).0.map(u16::from);
        let blend = |color: u16| (color * alpha / 255 + (255 - alpha)) as u8;
        [red, green, blue].map(blend).into()
    })
}
