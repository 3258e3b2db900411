//! Three kinds of chart, drawn as SVG: bars, lines and a heat map.

use console::{measure_text_width, truncate_str};
use plotters::coord::Shift;
use plotters::coord::ranged1d::{AsRangedCoord, ValueFormatter};
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::report::printable;

/// Colours that stay apart with the common kinds of colour blindness.
pub(super) const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(230, 159, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(213, 94, 0),
    RGBColor(86, 180, 233),
    RGBColor(90, 90, 90),
];
pub(super) const GREY: RGBColor = RGBColor(165, 172, 180);
const INK: RGBColor = RGBColor(40, 44, 52);
const GRID: RGBColor = RGBColor(226, 229, 233);
const WIDTH: i32 = 860;
/// Pixels that a narrow letter may take, and the most letters in a label.
const LETTER: f64 = 7.2;
const LONGEST_LABEL: usize = 42;

type Canvas<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Drawn = Result<(), Box<dyn std::error::Error>>;

fn font(align: HPos) -> TextStyle<'static> {
    ("sans-serif", 16).into_font().color(&INK).pos(Pos::new(align, VPos::Center))
}

fn label(text: &str) -> String {
    truncate_str(&printable(text), LONGEST_LABEL, "…").into()
}

fn pixels(text: &str) -> i32 {
    (measure_text_width(text) as f64 * LETTER) as i32
}

fn axis_percent(share: &f64) -> String {
    format!("{}%", (share * 1e7).round() / 1e5)
}

/// `None` if the library cannot draw it, which leaves the figure out.
fn draw(height: i32, paint: impl FnOnce(&Canvas<'_>) -> Drawn) -> Option<String> {
    let mut svg = String::new();
    let canvas = SVGBackend::with_string(&mut svg, (WIDTH as u32, height as u32)).into_drawing_area();
    canvas.fill(&WHITE).ok()?;
    paint(&canvas).ok()?;
    drop(canvas);
    Some(svg)
}

/// Where each entry of a legend goes, in lines across the top, and the height that they take.
fn legend_layout(entries: &[(&str, RGBColor)]) -> (Vec<(i32, i32)>, i32) {
    let (mut x, mut y) = (12, 12);
    let place = |(name, _): &(&str, RGBColor)| {
        let width = pixels(&label(name)) + 40;
        if x + width > WIDTH {
            (x, y) = (12, y + 20);
        }
        x += width;
        (x - width, y)
    };
    let places: Vec<_> = entries.iter().map(place).collect();
    (places, if entries.is_empty() { 8 } else { y + 18 })
}

fn legend(canvas: &Canvas<'_>, entries: &[(&str, RGBColor)]) -> Drawn {
    for (&(name, colour), (x, y)) in entries.iter().zip(legend_layout(entries).0) {
        canvas.draw(&Rectangle::new([(x, y - 6), (x + 12, y + 6)], colour.filled()))?;
        canvas.draw_text(&label(name), &font(HPos::Left), (x + 18, y))?;
    }
    Ok(())
}

/// A labelled group of bars, with a note after the longest.
pub(super) struct BarRow<'a> {
    pub label: &'a str,
    pub bars: Vec<(f64, RGBColor)>,
    pub note: String,
}

pub(super) fn bars(rows: &[BarRow<'_>], key: &[(&str, RGBColor)], axis: &str) -> Option<String> {
    let per_row = rows.iter().map(|row| row.bars.len()).max()? as i32;
    let longest = rows.iter().flat_map(|row| &row.bars).fold(1e-9, |longest, bar| bar.0.max(longest));
    let (left, right) = (
        rows.iter().map(|row| pixels(&label(row.label))).max()? + 16,
        rows.iter().map(|row| pixels(&row.note)).max()? + 24,
    );
    let top = legend_layout(key).1;
    draw(top + rows.len() as i32 * (9 * per_row + 8).max(26) + 46, |canvas| {
        legend(canvas, key)?;
        let mut chart = ChartBuilder::on(canvas)
            .margin_top(top)
            .margin_left(left)
            .margin_right(right)
            .x_label_area_size(46)
            .build_cartesian_2d(0.0..longest, -(rows.len() as f64)..0.0)?;
        let mut mesh = chart.configure_mesh();
        mesh.disable_y_mesh().max_light_lines(0).bold_line_style(GRID).axis_style(GREY).label_style(font(HPos::Center));
        mesh.x_labels(7).x_label_formatter(&axis_percent).x_desc(axis).draw()?;
        for (index, row) in rows.iter().enumerate() {
            let (middle, thickness) = (-(index as f64) - 0.5, 0.7 / row.bars.len() as f64);
            let edge = |bar: usize| middle + 0.35 - bar as f64 * thickness;
            chart.draw_series(row.bars.iter().enumerate().map(|(bar, &(value, colour))| {
                Rectangle::new([(0.0, edge(bar)), (value, edge(bar + 1))], colour.filled())
            }))?;
            let (end, y) = chart.backend_coord(&(row.bars.iter().fold(0.0, |end, bar| bar.0.max(end)), middle));
            canvas.draw_text(&label(row.label), &font(HPos::Right), (left - 8, y))?;
            canvas.draw_text(&row.note, &font(HPos::Left), (end + 6, y))?;
        }
        Ok(())
    })
}

/// Lines of shares. Stretches of the x axis can be shaded and named, and one x marked.
#[derive(Default)]
pub(super) struct Lines<'a> {
    pub series: Vec<(&'a str, Vec<(f64, f64)>)>,
    pub titles: [&'a str; 2],
    pub x_is_share: bool,
    pub bands: Vec<(String, std::ops::Range<f64>)>,
    pub mark: Option<(String, f64)>,
}

impl Lines<'_> {
    pub fn draw<X, Y>(&self, x_axis: X, y_axis: Y) -> Option<String>
    where
        X: AsRangedCoord<Value = f64, CoordDescType: ValueFormatter<f64>>,
        Y: AsRangedCoord<Value = f64, CoordDescType: ValueFormatter<f64>>,
    {
        let coloured = || self.series.iter().zip(COLOURS.into_iter().cycle());
        let key: Vec<_> =
            coloured().filter(|_| self.series.len() > 1).map(|((name, _), colour)| (*name, colour)).collect();
        let top = legend_layout(&key).1 + if self.bands.is_empty() { 4 } else { 22 };
        draw(top + 300, |canvas| {
            legend(canvas, &key)?;
            let mut chart = ChartBuilder::on(canvas)
                .margin_top(top)
                .margin_right(28)
                .x_label_area_size(46)
                .y_label_area_size(84)
                .build_cartesian_2d(x_axis, y_axis)?;
            let heights = chart.y_range();
            for (shade, (name, band)) in (1..).zip(&self.bands) {
                chart.draw_series([Rectangle::new(
                    [(band.start, heights.start), (band.end, heights.end)],
                    COLOURS[2].mix(0.06 * f64::from(shade)).filled(),
                )])?;
                let (x, y) = chart.backend_coord(&(band.start.midpoint(band.end), heights.end));
                canvas.draw_text(name, &font(HPos::Center), (x, y - 12))?;
            }
            let whole = |x: &f64| if x.fract() == 0.0 { x.to_string() } else { String::new() };
            let mut mesh = chart.configure_mesh();
            mesh.max_light_lines(0)
                .bold_line_style(GRID)
                .axis_style(GREY)
                .label_style(font(HPos::Center))
                .y_labels(7)
                .y_label_formatter(&axis_percent);
            mesh.x_label_formatter(if self.x_is_share { &axis_percent } else { &whole })
                .x_desc(self.titles[0])
                .y_desc(self.titles[1])
                .draw()?;
            for ((_, points), colour) in coloured() {
                chart.draw_series(
                    LineSeries::new(points.iter().copied(), colour.filled().stroke_width(2))
                        .point_size(if points.len() <= 40 { 3 } else { 0 }),
                )?;
            }
            if let Some((name, at)) = &self.mark {
                chart.draw_series(LineSeries::new(
                    [(*at, heights.start), (*at, heights.end)],
                    COLOURS[4].stroke_width(2),
                ))?;
                let (x, y) = chart.backend_coord(&(*at, heights.start));
                let (side, gap) = if x > WIDTH / 2 { (HPos::Right, -8) } else { (HPos::Left, 8) };
                canvas.draw_text(name, &font(side), (x + gap, y - 16))?;
            }
            Ok(())
        })
    }
}

/// A square of signed values. Rows are named and numbered, and columns carry the same numbers.
pub(super) fn heat_map(names: &[&str], value: impl Fn(usize, usize) -> f64, key: [&str; 2]) -> Option<String> {
    let size = names.len();
    let cells = || (0..size).flat_map(|row| (0..size).map(move |column| (row, column)));
    let largest = cells().fold(1e-6, |largest, (row, column)| value(row, column).abs().max(largest));
    let labels: Vec<String> = (1..).zip(names).map(|(number, name)| format!("{number}. {}", label(name))).collect();
    let left = labels.iter().map(|label| pixels(label)).max()? + 20;
    let cell = ((WIDTH - left - 12) / size as i32).min(30);
    let scale = format!("full colour is {:.2}% of the variance", 100.0 * largest);
    draw(56 + cell * size as i32 + 8, |canvas| {
        legend(canvas, &[(key[0], COLOURS[4]), (key[1], COLOURS[0]), (&scale, WHITE)])?;
        for (row, column) in cells() {
            let (x, y, value) = (left + cell * column as i32, 56 + cell * row as i32, value(row, column));
            let colour = if row == column {
                GRID.mix(1.0)
            } else {
                COLOURS[if value < 0.0 { 4 } else { 0 }].mix((value.abs() / largest).max(0.02))
            };
            canvas.draw(&Rectangle::new([(x, y), (x + cell - 1, y + cell - 1)], colour.filled()))?;
        }
        for (index, label) in (0..).zip(&labels) {
            canvas.draw_text(label, &font(HPos::Left), (12, 56 + cell * index + cell / 2))?;
            canvas.draw_text(&(index + 1).to_string(), &font(HPos::Center), (left + cell * index + cell / 2, 44))?;
        }
        Ok(())
    })
}
