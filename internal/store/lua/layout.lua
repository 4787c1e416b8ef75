-- Follows native.lua. It asks the server at once, unless the layout is the fallback.

if layout ~= 'f' and not native() and layout == 'n' then
  return redis.error_reply('NOFIELDEXPIRY on this server')
end
