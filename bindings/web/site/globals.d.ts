/** The hub that models come from, if it is not Hugging Face's. See vite.config.js. */
declare const HUB: string | undefined;
