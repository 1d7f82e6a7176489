# The SHA-256 of a text in base 64, which is how a Content-Security-Policy names what may run.
function(ferrule_policy_hash text result)
  set(digits ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/)
  string(SHA256 hex "${text}")
  set(hash "")
  # Three hexadecimal digits make two base-64 digits. The very last digit is padding.
  foreach(at RANGE 0 63 3)
    string(SUBSTRING ${hex}00 ${at} 3 bits)
    foreach(shift 6 0)
      math(EXPR value "(0x${bits} >> ${shift}) & 63")
      string(SUBSTRING ${digits} ${value} 1 digit)
      string(APPEND hash ${digit})
    endforeach()
  endforeach()
  string(SUBSTRING ${hash} 0 43 hash)
  set(${result} "sha256-${hash}=" PARENT_SCOPE)
endfunction()

# Writes page.html, with the style and the scripts in it, to OUTPUT as a C++ string literal. This
# happens at configure time, so that tools which read compile_commands.json need no build.
function(ferrule_embed_page output)
  set(folder ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  # The scripts share one scope, and only main.js does anything when it is loaded.
  file(GLOB scripts CONFIGURE_DEPENDS ${folder}/*.js)
  list(REMOVE_ITEM scripts ${folder}/main.js)
  list(APPEND scripts ${folder}/main.js)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${scripts} ${folder}/page.css
                                         ${folder}/page.html)
  set(SCRIPT "\"use strict\";\n")
  foreach(script ${scripts})
    file(READ ${script} text)
    string(APPEND SCRIPT "${text}")
  endforeach()
  file(READ ${folder}/page.css STYLE)
  ferrule_policy_hash("${SCRIPT}" SCRIPT_HASH)
  ferrule_policy_hash("${STYLE}" STYLE_HASH)
  set(DATA "@DATA@") # The command fills it in.
  file(READ ${folder}/page.html page)
  string(CONFIGURE "${page}" page @ONLY)
  file(CONFIGURE OUTPUT ${output} CONTENT "R\"page(@page@)page\"\n" @ONLY)
endfunction()
