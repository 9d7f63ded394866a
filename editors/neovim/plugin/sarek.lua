-- Sarek for Neovim 0.11 or later. To change a setting, call vim.lsp.config("sarekc", { ... }) in your init.lua.

vim.filetype.add({ extension = { sarek = "sarek" } })
vim.lsp.enable("sarekc")
