-- ARGV is the prefix, the name of a request, and its arguments. Times are milliseconds.
local call = redis.call
local requests = {}

-- The version is that of the layout of the keys. A release with another layout sets the key
-- 'version', so that older ones stop rather than work on beside it.
local version = call('GET', ARGV[1] .. 'version')
if version and version ~= '1' then
  return redis.error_reply('ERR a newer release wrote these keys: their layout is version '
    .. version .. ', and this release knows up to 1')
end
local prefix = ARGV[1] .. 'v1:'

local time = call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

-- The server refuses an expiry of zero in some commands, and takes it as a delete in this one.
local function put(key, value, keep)
  call('SET', key, value)
  call('PEXPIRE', key, keep)
end

