-- Ends a session by its ID. If a Login has replaced the session, its record keeps naming the
-- successor, so that a caller who then fails to end the successor can try again.
-- The keys and ARGV[1…3] are described in record.lua.
-- Reply  {'ended'}, or {'replaced', the successor's bucket, its ID}

local record = read_record()
if not record or not record.stage then
  delete_session()
  return {'ended'}
end
retire(record, 'ended')
return {'replaced', record.successor.bucket, record.successor.id}
