//! What an editor sends, as our own types.

use agent_client_protocol::v1::schema as acp;
use loopwright::image;
use loopwright::mcp::{Entry, OAuthClient, Transport};
use loopwright_config::{Error, Result, Settings};

use crate::input::{Attachment, UserInput};

pub fn server(given: acp::McpServer) -> Option<Entry> {
    match given {
        acp::McpServer::Http(acp::McpServerHttp { name, url, headers, .. }) => {
            let headers = headers.into_iter().map(|header| (header.name, header.value)).collect();
            Some(Entry::new(name, Transport::Http { url, headers, oauth: OAuthClient::default() }))
        }
        acp::McpServer::Stdio(acp::McpServerStdio { name, command, args, env, .. }) => {
            let env = env.into_iter().map(|variable| (variable.name, variable.value)).collect();
            Some(Entry::new(name, Transport::Stdio { command: command.display().to_string(), args, env, cwd: None }))
        }
        _ => None,
    }
}

pub fn input(blocks: Vec<acp::ContentBlock>, settings: &Settings) -> Result<UserInput> {
    use acp::{ContentBlock, EmbeddedResource, EmbeddedResourceResource::TextResourceContents};
    let (mut words, mut attachments) = (Vec::new(), Vec::new());
    for block in blocks {
        match block {
            ContentBlock::Text(content) => words.push(content.text),
            ContentBlock::ResourceLink(link) => words.push(link.uri),
            ContentBlock::Image(content) => attachments.push(Attachment::Image(image::from_base64(&content.data)?)),
            ContentBlock::Resource(EmbeddedResource { resource: TextResourceContents(file), .. }) => {
                attachments.push(Attachment::Text { name: file.uri, text: file.text });
            }
            _ => return Err(Error::usage("only text and images can be sent; take out the other attachment")),
        }
    }
    let words =
        if words.is_empty() && !attachments.is_empty() { "See the attachment.".to_owned() } else { words.join(" ") };
    UserInput::new(words, attachments, &settings.options)
}
