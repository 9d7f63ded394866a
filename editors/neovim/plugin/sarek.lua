-- Sarek for Neovim 0.11 or later. To change a setting, call vim.lsp.config("sarekc", { ... }) in your init.lua.

vim.filetype.add({ extension = { sarek = "sarek" } })
vim.lsp.enable("sarekc")

-- Neovim has no highlighting for the languages of the other targets, which look enough like C++.
local filetypes = { ["cuda-cpp"] = "cuda", glsl = "glsl", c = "c" }

local function server()
  return vim.lsp.get_clients({ bufnr = 0, name = "sarekc" })[1]
end

local function show(problem, result)
  if problem then
    return vim.notify(problem.message, vim.log.levels.ERROR)
  end
  local name = "sarek://" .. result.fileName
  local buffer = vim.fn.bufadd(name)
  vim.bo[buffer].buftype, vim.bo[buffer].bufhidden, vim.bo[buffer].modifiable = "nofile", "wipe", true
  vim.api.nvim_buf_set_lines(buffer, 0, -1, true, vim.split(result.text, "\n", { trimempty = true }))
  vim.bo[buffer].filetype, vim.bo[buffer].modifiable = filetypes[result.language] or "cpp", false
  if vim.fn.bufwinid(buffer) == -1 then
    vim.api.nvim_open_win(buffer, false, { split = "right" })
  end
end

vim.api.nvim_create_user_command("SarekShow", function(command)
  local client = server()
  if not client then
    return vim.notify("sarekc is not running for this buffer: see :checkhealth vim.lsp", vim.log.levels.ERROR)
  end
  local at = vim.lsp.util.make_position_params(0, client.offset_encoding)
  local arguments = { at.textDocument.uri, command.args, at.position }
  client:request("workspace/executeCommand", { command = "sarekc.showTarget", arguments = arguments }, show, 0)
end, {
  desc = "Show what the kernel at the cursor becomes on a target",
  nargs = 1,
  complete = function(start)
    local targets = server() and server().server_capabilities.experimental.sarekTargets or {}
    return vim.tbl_filter(function(target) return vim.startswith(target, start) end, targets)
  end,
})
