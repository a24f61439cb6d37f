//! What a server sends back, as text and images for a model.

use loopwright_core::Image;
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::Value;

use crate::base::image;

const MOST_IMAGES: usize = 8;

#[derive(Default)]
pub(super) struct Content {
    lines: Vec<String>,
    pub images: Vec<Image>,
}

impl Content {
    pub fn of_call(result: CallToolResult) -> Self {
        let mut content = Self::default();
        result.content.into_iter().for_each(|block| content.add(block));
        // Servers usually repeat the structured result as text, or wrap their one text in it.
        let is_repeated = |structured: &Value| {
            let only =
                structured.as_object().filter(|fields| fields.len() == 1).and_then(|fields| fields.values().next());
            let says = |line: &String, value: &Value| {
                value == line || serde_json::from_str::<Value>(line).is_ok_and(|said| said == *value)
            };
            content.lines.iter().any(|line| says(line, structured) || only.is_some_and(|only| says(line, only)))
        };
        let structured = result.structured_content.filter(|structured| !is_repeated(structured));
        content.lines.extend(structured.map(|structured| structured.to_string()));
        content
    }

    pub fn add(&mut self, block: ContentBlock) {
        match block {
            ContentBlock::Text(text) => self.lines.push(text.text),
            ContentBlock::Image(image) => self.add_image(&image.data),
            ContentBlock::Resource(embedded) => self.add_resource(embedded.resource),
            ContentBlock::ResourceLink(link) => self.lines.push(format!("[The resource {}: {}]", link.name, link.uri)),
            _ => self.lines.push("[Audio or other content that cannot be shown.]".to_owned()),
        }
    }

    pub fn add_resource(&mut self, resource: ResourceContents) {
        match resource {
            ResourceContents::TextResourceContents { text, .. } => self.lines.push(text),
            ResourceContents::BlobResourceContents { blob, mime_type: Some(kind), .. }
                if kind.starts_with("image/") =>
            {
                self.add_image(&blob)
            }
            _ => self.lines.push("[Binary content that cannot be shown.]".to_owned()),
        }
    }

    fn add_image(&mut self, data: &str) {
        self.lines.push(match image::from_base64(data) {
            Ok(_) if self.images.len() == MOST_IMAGES => "[An image was left out: there are too many.]".to_owned(),
            Ok(image) => {
                self.images.push(image);
                "[An image.]".to_owned()
            }
            Err(error) => format!("[An image was left out: {error}.]"),
        });
    }

    pub fn text(&self) -> String {
        self.lines.join("\n")
    }
}
