return { cmd = { "sarekc", "lsp" }, filetypes = { "sarek" }, root_markers = { ".git" } }
