-- For Neovim 0.11 or later. Copy this to ~/.config/nvim/lsp/ and call `vim.lsp.enable('tlsp')`.
return {
  cmd = { 'python', '-m', 'tlsp' }, -- Add '--target', 'c' to analyse for the CPU.
  cmd_env = { TILELANG_ENABLE_DATA_RACE_CHECK = '1' },
  filetypes = { 'python' },
  root_markers = { 'pyproject.toml', '.git' },
  on_attach = function(_, buffer)
    vim.lsp.inlay_hint.enable(true, { bufnr = buffer })
  end,
}
