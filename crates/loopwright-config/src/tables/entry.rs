//! A model's table in the settings, which outranks the catalogue.

use std::num::{NonZeroU32, NonZeroU64};

use loopwright::model::{Effort, KnownModel, Price};

use super::table::{Problem, Table};

const COUNT: &str = "a whole number, 1 or more";
const PRICE: &str = "[IN, OUT], [IN, OUT, CACHED] or [IN, OUT, CACHED, CACHE_WRITE], in dollars for a million tokens";
const LEVELS: &str =
    "a list of none, minimal, low, medium, high, xhigh and max, which is empty if the model does not reason";

pub fn read(title: &str, json: &str) -> Result<KnownModel, Problem> {
    if !title.contains(':') {
        return Err(format!(r#"[{}] names no model; write [models."PROVIDER:NAME"], with the quotes"#, title));
    }
    let (mut table, mut known) = (Table::of(title, json), KnownModel::default());
    let like = table.text("like")?.map(|like| {
        let listed = like.split_once(':').and_then(|(provider, name)| KnownModel::find(&provider.to_lowercase(), name));
        listed.ok_or_else(|| table.wrong("like", "a PROVIDER:NAME that `loopwright models` lists"))
    });
    known.window = table.take::<NonZeroU32>("window", COUNT)?.map(|size| NonZeroU64::from(size).get());
    known.max_output = table.take::<NonZeroU32>("max_output", COUNT)?.map(|size| NonZeroU64::from(size).get());
    let figures = table.take::<Vec<f64>>("price", PRICE)?;
    known.price = figures.map(|figures| price(&figures).ok_or_else(|| table.wrong("price", PRICE))).transpose()?;
    let levels = table.take::<Vec<String>>("efforts", LEVELS)?;
    let levels = levels.map(|levels| levels.iter().map(|level| level.parse::<Effort>()).collect());
    known.efforts = levels.transpose().map_err(|_| table.wrong("efforts", LEVELS))?;
    known.max_images = table.take("max_images", "a whole number, which is 0 if the model takes no images")?;
    known.max_image_side = table.take::<NonZeroU32>("max_image_side", COUNT)?.map(NonZeroU32::get);
    known.takes_answer_schema = table.take("structured_output", "true or false")?;
    table.finish()?;
    Ok(known.or(like.transpose()?.unwrap_or_default()))
}

fn price(figures: &[f64]) -> Option<Price> {
    let price = match *figures {
        [input, output] => Price::new(input, output),
        [input, output, cache_read] => Price { cache_read, ..Price::new(input, output) },
        [input, output, cache_read, cache_write] => Price { cache_read, cache_write, ..Price::new(input, output) },
        _ => return None,
    };
    figures.iter().all(|figure| *figure >= 0.0).then_some(price)
}
