//! Formats, and the file endings that name them.

use std::{path::Path, str::FromStr};

use super::among;
use crate::{Error, Result};

/// How a document marks its prose.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Each line stands alone.
    Text,
    /// Hard-wrapped lines are joined.
    Paragraphs,
    /// HTML, which may be a template.
    Html,
    /// CommonMark, with the extensions of GitHub and of documentation tools.
    Markdown,
    /// SubRip or WebVTT.
    Subtitles,
    /// A gettext catalogue.
    Po,
    /// Markdown with JSX.
    Mdx,
    /// A program's strings in JSON.
    Json,
}

/// Structured files that would break if they were translated as text: what they are, and their endings.
const REFUSED: [(&str, &str); 12] = [
    ("XML", "xml xliff xlf sdlxliff tmx resx resw xaml svg plist stringsdict dita ditamap rss atom ui xsl xsd fb2 opf"),
    ("YAML", "yaml yml"),
    ("a settings file", "toml ini cfg conf env desktop lock csproj gradle reg"),
    ("a file of app strings", "strings xcstrings properties arb ftl rc mo qm"),
    ("a form of JSON other than strings", "json5 jsonc jsonl ndjson ipynb geojson webmanifest"),
    ("a table", "csv"),
    ("a kind of subtitles other than SubRip and WebVTT", "ass ssa sub sbv ttml dfxp smi sami lrc scc stl itt"),
    ("an office file or a book", "doc docx odt rtf pdf epub mobi xls xlsx ods ppt pptx odp pages eml msg"),
    ("markup other than HTML and Markdown", "rst adoc asciidoc tex latex bib org textile typ wiki texi pod rmd qmd"),
    ("a template", "j2 jinja jinja2 njk liquid hbs mustache erb ejs twig tmpl tpl pug haml cshtml jsp aspx"),
    (
        "source code",
        "c h cc cpp cxx hpp cs java kt kts scala swift m mm go rs zig py pyi rb php pl pm lua r jl dart ex exs erl hs ml \
         clj el js mjs cjs jsx ts tsx vue svelte astro css scss sass less sql graphql proto sh bash zsh fish ps1 bat cmd \
         vb cmake mk tf cu wgsl glsl hlsl diff patch",
    ),
    ("an archive, a picture or a recording", "zip gz bz2 xz zst 7z tar png jpg jpeg gif webp ico mp3 mp4 mkv wav"),
];

/// Files for tools, whose endings would pass them off as prose. A `*` stands for anything.
const TOOL_FILES: &str = "package.json package-lock.json composer.json tsconfig*.json jsconfig*.json deno.json \
    biome.json vercel.json renovate.json angular.json project.json manifest.json *.config.json *.schema.json \
    requirements*.txt constraints.txt cmakelists.txt robots.txt makefile dockerfile";

fn is_for_a_tool(name: &str) -> bool {
    TOOL_FILES.split_whitespace().any(|pattern| match pattern.split_once('*') {
        Some((start, end)) => name.starts_with(start) && name.ends_with(end),
        None => name == pattern,
    })
}

impl Format {
    /// Each file ending that can be translated, with its format.
    pub const ENDINGS: [(&str, Self); 12] = [
        ("txt", Self::Text),
        ("html", Self::Html),
        ("htm", Self::Html),
        ("xhtml", Self::Html),
        ("md", Self::Markdown),
        ("markdown", Self::Markdown),
        ("mdx", Self::Mdx),
        ("srt", Self::Subtitles),
        ("vtt", Self::Subtitles),
        ("po", Self::Po),
        ("pot", Self::Po),
        ("json", Self::Json),
    ];

    /// The format that a file's ending implies.
    pub fn of(path: &Path) -> Option<Self> {
        path.extension()?.to_str()?.parse().ok().filter(|_| Self::unsupported(path).is_none())
    }

    /// What a file is, such as "YAML", if its name shows a structure that translating would break.
    pub fn unsupported(path: &Path) -> Option<&'static str> {
        if is_for_a_tool(&path.file_name()?.to_str()?.to_lowercase()) {
            return Some("a tool's settings");
        }
        let ending = path.extension()?.to_str()?.to_lowercase();
        REFUSED.iter().find(|(_, endings)| among(endings, &ending)).map(|(what, _)| *what)
    }
}

/// Reads a format's name, or a file ending.
impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let names = [("text", Self::Text), ("paragraphs", Self::Paragraphs), ("webvtt", Self::Subtitles)];
        let found = names.iter().chain(&Self::ENDINGS).find(|(known, _)| known.eq_ignore_ascii_case(name));
        found.map(|(_, format)| *format).ok_or_else(|| {
            Error::Options("the formats are text, paragraphs, html, markdown, mdx, srt, vtt, po and json".into())
        })
    }
}
