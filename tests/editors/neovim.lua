-- One session of a user in Neovim, with the plugin and the real server. The first step that fails ends it.

local function expect(actual, expected)
  assert(vim.deep_equal(actual, expected), ("expected %s, got %s"):format(vim.inspect(expected), vim.inspect(actual)))
end

local function await(what, condition)
  assert(vim.wait(60000, condition, 10), "gave up waiting for " .. what)
end

local function line(number)
  return vim.fn.getline(number)
end

local function text_of(buffer)
  return table.concat(vim.api.nvim_buf_get_lines(buffer, 0, -1, true), "\n")
end

local function go_to(word)
  vim.fn.cursor(1, 1)
  assert(vim.fn.search("\\V" .. word, "cW") > 0, word)
end

local function highlight_of(word)
  go_to(word)
  return vim.fn.synIDattr(vim.fn.synIDtrans(vim.fn.synID(vim.fn.line("."), vim.fn.col("."), 1)), "name")
end

local function other_window()
  return vim.iter(vim.api.nvim_list_wins()):find(function(window) return window ~= vim.api.nvim_get_current_win() end)
end

local function await_other_window(text)
  await(text, function()
    return other_window() and text_of(vim.api.nvim_win_get_buf(other_window())):find(text, 1, true) ~= nil
  end)
  return other_window()
end

local function step(name, body)
  body()
  io.stdout:write(name, "\n")
end

-- Neovim would hold back an edit to one buffer for a moment, and let a request about another overtake it.
vim.lsp.config("sarekc", { flags = { debounce_text_changes = 0 } })

local notified = {}
vim.notify = function(message) table.insert(notified, message) end

vim.fn.mkdir("lib")
vim.fn.writefile({ "(** Twice its argument. *)", "let double x = x +. x" }, "lib/maths.sarek")
vim.fn.writefile({
  "let%kernel scale (v : float32 vector) (gain : float32) =",
  "  (* größe 😀 *) v.(global_idx_x) <- Maths.double gain",
  "",
  "let%kernel fill (u : uint32 vector) (d : float64 vector) =",
  "  u.(0) <- 7u;",
  "  d.(0) <- 0.5G",
}, "k.sarek")
vim.cmd.edit("k.sarek")
local good = line(2)

step("file type", function()
  expect({ vim.bo.filetype, vim.bo.commentstring }, { "sarek", "(* %s *)" })
  local words = { "let", "%kernel", "größe", "7u", "0.5G" }
  expect(vim.tbl_map(highlight_of, words), { "Statement", "Statement", "Comment", "Constant", "Constant" })
  await("the server", function() return #vim.lsp.get_clients({ bufnr = 0 }) == 1 end)
  expect(vim.lsp.get_clients()[1].offset_encoding, "utf-8")
end)

step("diagnostics", function()
  vim.fn.setline(2, (good:gsub("gain", "gian")))
  local function errors() return vim.diagnostic.get(0, { severity = vim.diagnostic.severity.ERROR }) end
  await("an error", function() return #errors() > 0 end)
  local found = errors()[1]
  expect({ found.code, found.lnum, line(2):sub(found.col + 1, found.end_col) }, { "unknown-name", 1, "gian" })
end)

step("show refuses", function()
  vim.cmd.SarekShow("cuda")
  await("a message", function() return #notified > 0 end)
  assert(table.remove(notified):find("gian"))
end)

step("quick fix", function()
  go_to("gian")
  vim.lsp.buf.code_action({ context = { only = { "quickfix" } }, apply = true })
  await("the fix", function() return line(2) == good end)
  await("no diagnostics", function() return #vim.diagnostic.get(0) == 0 end)
end)

step("hover", function()
  go_to("double")
  vim.lsp.buf.hover()
  vim.api.nvim_win_close(await_other_window("Twice its argument."), true)
end)

step("definition", function()
  go_to("double")
  vim.lsp.buf.definition()
  await("the other file", function() return vim.fn.expand("%:t") == "maths.sarek" end)
  expect(vim.api.nvim_win_get_cursor(0), { 2, 4 })
end)

step("rename", function()
  await("the server", function() return #vim.lsp.get_clients({ bufnr = 0 }) == 1 end)
  vim.lsp.buf.rename("twice")
  await("the new name", function() return line(2) == "let twice x = x +. x" end)
  vim.cmd.buffer("k.sarek")
  expect(line(2), (good:gsub("double", "twice")))
end)

step("completion", function()
  local whole = line(2)
  vim.fn.setline(2, (whole:gsub("twice gain", "tw")))
  local at = { textDocument = { uri = vim.uri_from_bufnr(0) }, position = { line = 1, character = #line(2) } }
  local answer = vim.lsp.get_clients()[1]:request_sync("textDocument/completion", at, 60000, 0).result
  expect(vim.tbl_map(function(item) return item.label end, answer.items or answer), { "twice" })
  vim.fn.setline(2, whole)
end)

step("formatting", function()
  local tidy = vim.fn.getline(4, 6)
  vim.fn.setline(5, "u.( 0 )<-7u ;")
  vim.lsp.buf.format({ timeout_ms = 60000 })
  expect(vim.fn.getline(vim.fn.line("$") - 2, "$"), tidy)
  assert(text_of(0):find("(* größe 😀 *)", 1, true))
end)

step("mixed line ends", function()
  vim.fn.writefile({ "let a = abs\r", "let b = a" }, "mixed.sarek")
  vim.cmd.edit("mixed.sarek")
  await("the server", function() return #vim.lsp.get_clients({ bufnr = 0 }) == 1 end)
  vim.cmd("normal! Ax")
  await("an error", function() return #vim.diagnostic.get(0) > 0 end)
  expect(vim.diagnostic.get(0)[1].message:match("`.-`"), "`x`")
  vim.cmd.buffer("k.sarek")
end)

step("show", function()
  expect(vim.fn.getcompletion("SarekShow c", "cmdline"), { "cuda", "cpu" })
  go_to("7u")
  vim.cmd.SarekShow("cuda")
  local buffer = vim.api.nvim_win_get_buf(await_other_window("7u"))
  expect({ vim.bo[buffer].filetype, text_of(buffer):find("gain") }, { "cuda" })
  vim.cmd("substitute/7u/91u/")
  vim.cmd.SarekShow("cuda")
  await_other_window("91u")
  expect(#vim.api.nvim_list_wins(), 2)
end)

expect(notified, {})
