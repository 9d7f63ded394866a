vim.bo.commentstring = "(* %s *)"
vim.bo.expandtab, vim.bo.shiftwidth = true, 2
vim.opt_local.iskeyword:append("'")
vim.b.undo_ftplugin = "setlocal commentstring< expandtab< shiftwidth< iskeyword<"
