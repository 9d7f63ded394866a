return {
  cmd = { "sarekc", "lsp" },
  filetypes = { "sarek" },
  root_markers = { ".git" },
  -- Neovim counts a ^M as a character and the protocol as a line end, so partial changes could land in the wrong place.
  flags = { allow_incremental_sync = false },
}
