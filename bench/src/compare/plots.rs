//! The results as SVG: throughput, and latency against load.

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;

use super::results::{Measured, Results, Series, Spread, best};
use super::rows::{Load, PACES};
use super::settings::{ENGINES, FIO};
use crate::units;

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

const FONT: &str = "sans-serif";
const PANEL: (u32, u32) = (480, 280);
/// Wide enough for every engine's name under its bar.
const BAR_PANEL: (u32, u32) = (720, 280);
/// One for each of the engines, in colours that the colour-blind can tell apart.
const COLOURS: [RGBColor; ENGINES.len()] = [
    RGBColor(213, 94, 0),
    RGBColor(0, 114, 178),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(86, 180, 233),
    RGBColor(150, 150, 150),
    RGBColor(230, 159, 0),
    RGBColor(51, 34, 136),
    RGBColor(153, 153, 51),
];

fn colour(name: &str) -> RGBColor {
    COLOURS[ENGINES.iter().position(|engine| name.starts_with(engine)).unwrap_or(0)]
}

/// The file names and contents of the plots that there are results for.
pub(super) fn draw(results: &Results) -> Result<Vec<(&'static str, String)>> {
    let mut plots = Vec::new();
    let appends = results.rows.iter().filter(|one| one.row.appends()).collect::<Vec<_>>();
    if !appends.is_empty() {
        let panel =
            |area: &Area, index: usize| bars(area, &results.title(appends[index]), appends[index]);
        plots.push(("throughput.svg", panels(appends.len(), BAR_PANEL, panel)?));
    }
    let paced = results.rows.iter().find(|one| one.row.load == Load::Paced);
    if let Some((Measured { series, .. }, peak)) = paced.zip(results.peak) {
        let panel = |area: &Area, index: usize| curves(area, series, peak, [50.0, 99.0][index]);
        plots.push(("latency.svg", panels(2, PANEL, panel)?));
    }
    Ok(plots)
}

/// Two abreast.
fn panels(
    count: usize,
    each: (u32, u32),
    panel: impl Fn(&Area, usize) -> Result<()>,
) -> Result<String> {
    let (mut svg, rows, columns) = (String::new(), count.div_ceil(2), count.min(2));
    {
        let size = (each.0 * columns as u32, each.1 * rows as u32);
        let page = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        page.fill(&WHITE)?;
        for (index, area) in page.split_evenly((rows, columns)).iter().take(count).enumerate() {
            panel(area, index)?;
        }
        page.present()?;
    }
    Ok(svg)
}

/// A bar for each engine's median, with a whisker from its lowest to its highest.
fn bars(area: &Area, title: &str, Measured { row, series, .. }: &Measured) -> Result<()> {
    let line = &row.lines[0];
    let engines = series.iter().filter(|one| !one.is_fio()).map(|one| (one.name.clone(), one));
    let fio = best(series.iter().filter(|one| one.is_fio()), line.figure, 1.0);
    let all = engines.chain(fio.map(|one| (FIO.into(), one)));
    let bars: Vec<_> =
        all.filter_map(|(name, one)| Some((name, one.spread(line.figure)?))).collect();
    let top = bars.iter().map(|(_, spread)| spread.highest).fold(1.0, f64::max) * 1.05;
    // A bar is 8 wide, around a multiple of 10.
    let middles: Vec<_> = (0..bars.len() as i32).map(|index| index * 10).collect();
    let across = (-5..bars.len() as i32 * 10 - 5).with_key_points(middles.clone());
    let mut chart = frame(area, title).build_cartesian_2d(across, 0.0..top)?;
    chart
        .configure_mesh()
        .disable_x_mesh()
        .max_light_lines(0)
        .x_label_formatter(&|&x| bars[x as usize / 10].0.clone())
        .y_label_formatter(&|&y| units::count(y))
        .y_desc(line.figure.unit)
        .label_style((FONT, 14))
        .draw()?;
    for (x, (name, spread)) in middles.into_iter().zip(&bars) {
        chart.draw_series([Rectangle::new(
            [(x - 4, 0.0), (x + 4, spread.median)],
            colour(name).filled(),
        )])?;
        chart.draw_series([PathElement::new([(x, spread.lowest), (x, spread.highest)], BLACK)])?;
    }
    Ok(())
}

/// For each engine, a percentile's median at each offered rate.
fn curves(area: &Area, series: &[Series], peak: f64, percentile: f64) -> Result<()> {
    let points = |one: &Series| {
        let point = |(stage, pace): (usize, f64)| {
            let pointer = format!("/jobs/{stage}/write/clat_ns/percentile/{percentile:.6}");
            let rounds = one.reports.iter().filter_map(|report| report.pointer(&pointer)?.as_f64());
            Some((pace * peak, Spread::of(rounds)?.median))
        };
        let mut points: Vec<_> = PACES.into_iter().enumerate().filter_map(point).collect();
        points.sort_by(|one, other| one.0.total_cmp(&other.0));
        points
    };
    let latencies = || series.iter().flat_map(points).map(|(_, latency)| latency);
    let (bottom, top) =
        (latencies().fold(1e5, f64::min) / 1.5, latencies().fold(1e6, f64::max) * 1.5);
    // The room at the right is for the legend.
    let right = PACES.into_iter().fold(0.0, f64::max) * peak * 1.55;
    let title = format!("p{percentile} of 256 B appends from 64 threads");
    let mut chart =
        frame(area, &title).build_cartesian_2d(0.0..right, (bottom..top).log_scale())?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .x_labels(6)
        .x_label_formatter(&|&x| units::count(x))
        .y_label_formatter(&|&y| units::nanoseconds(y.round()))
        .x_desc("offered records/s")
        .label_style((FONT, 14))
        .draw()?;
    for one in series {
        let style = colour(&one.name).filled().stroke_width(2);
        chart
            .draw_series(LineSeries::new(points(one), style).point_size(3))?
            .label(&one.name)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 16, y)], style));
    }
    let mut legend = chart.configure_series_labels();
    legend.position(SeriesLabelPosition::LowerRight).background_style(WHITE).label_font((FONT, 14));
    Ok(legend.draw()?)
}

fn frame<'a, 'b, 'c>(area: &'a Area<'c>, title: &str) -> ChartBuilder<'a, 'b, SVGBackend<'c>> {
    let mut builder = ChartBuilder::on(area);
    builder.caption(title, (FONT, 17)).margin(12).x_label_area_size(36).y_label_area_size(64);
    builder
}
