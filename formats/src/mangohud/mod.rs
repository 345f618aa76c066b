//! Reads MangoHud's logs.
